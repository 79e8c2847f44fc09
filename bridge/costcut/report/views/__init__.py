"""View models: they choose each message of a report, and the templates word it.

A view model exposes three kinds of public attribute:

- a message key, typed as a `Literal`, on which a template makes one flat selection;
- named booleans and optional values, each of which switches a clause on or off;
- the values that the sentences need. Money and cutoffs are already text, since their format
  depends on the settings; templates format other numbers with filters.

Templates never compare numbers, combine conditions, calculate, sort or filter. To reword a
sentence, edit its template. To change when it appears, edit the view model that the comment above
its macro names. `grep` for a message key finds both.
"""
