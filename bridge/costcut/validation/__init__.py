"""Detectors: checks that infer from the data what the options did not state.

A detector is a function from data to a finding (see `findings`), or to None. It changes nothing,
and returns a `Rejection` instead of raising; only a parser's error on a malformed column passes
through it. `registry` gives each detector its name and its checkpoint: the point in the pipeline
at which its input exists. `detector.run_detectors` is the only caller of detectors.

===========================  ================================================  ===================
Name                         Detects                                           Finding
===========================  ================================================  ===================
rollup_rows                  Subtotals from SQL's ROLLUP or CUBE               `RowsToDrop`
totals_rows                  A spreadsheet's totals and subtotals              `RowsToDrop`
file_units                   Files that use different units                    `Rejection`
re_exported_rows             Rows that a later file repeats                    `RowsToDrop` [1]
copied_files                 A file that duplicates another                    `Rejection`
presence_only_export         A MaxEnt export without absences                  `Rejection`
tuning_candidates            Stacked tidymodels candidates                     `Rejection`
background_points            Pseudo-absences used as non-events                `Rejection`
other_class_probability      The probability of the non-event                  `Rejection`
predicted_label_probability  The probability of the predicted label            `Rejection`
missing_codes                Sentinel scores, such as -999                     `MissingCodes`
repeated_ids                 Repeats of the join key                           `RepeatedSubjects`
repeated_subjects            Repeats of any identifying column                 `RepeatedSubjects`
stacked_models               Repeats that come from different models           `Rejection`
informative_repeats          Repeat counts that depend on outcome or score     `SubjectWeights`
training_split               A column that marks the training rows             `TrainingRows`
training_overlap             Rows that the training table also has             `TrainingRows`
r_training_overlap           Rows that an R model was fitted on                `TrainingRows`
identifier_columns           Identifiers among the columns of a formula's "."  `IdentifierColumns`
identifier_predictors        An identifier that a formula names                `Rejection`
late_entry                   Follow-up that starts after time 0                `Rejection`
missing_status               Many times without a status                       `Rejection`
unbalanced_missing_times     Missing times that depend on the status           `Rejection`
time_unit                    Risks and times in different units                `Rejection`
reversed_baseline            A baseline whose "yes" means not acting           `Rejection`
similar_baseline_labels      A second label that may mean acting               `Rejection`
baseline_coverage            Predictions on one side of the baseline only      `Rejection`
prevented_outcomes           Outcomes that the baseline's action ruled out     `Rejection`
reversed_r_class             An R model's event class matched the wrong way    `Rejection`
forest_level_order           An R forest's levels in another order             `Rejection`
===========================  ================================================  ===================

[1] Or a `Rejection`, if the copies of a row conflict.

To add a detector, write a function with the signature of a checkpoint, add it to that checkpoint
in `registry`, and list it above. To delete one, remove its entry. Only a new kind of input needs a
new checkpoint, and a call to `run_detectors` where that input exists.
"""
