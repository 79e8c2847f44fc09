"""The records that are stored in result.json, and their migrations.

Records are serialized by field name and in field order, so neither may change. Costs and savings
are per row and in the unit of the costs, unless a field says otherwise. An undefined value is None.
"""
