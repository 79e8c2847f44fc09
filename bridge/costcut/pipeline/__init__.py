"""The stages in order, from a data source to a report's files. Data moves one way.

=================  ==========================  ====================================
Module             Stages                      Output
=================  ==========================  ====================================
`loading`          read, validate, dataset     `LoadedData`
`preparation`      monitoring window, weights  `PreparedData`
`analysis`         evaluate                    `Analysis`
`cross_checking`   cross-check                 `Analysis` with R's result
`reporting`        render                      The contents of the report's files
=================  ==========================  ====================================

Only this package sees the whole `Settings`. It passes each stage the option groups that it uses.
"""
