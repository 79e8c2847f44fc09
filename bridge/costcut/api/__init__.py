"""The Python interface.

scripts/write-keywords generates the code between a "# keywords:" or "# attributes" comment and
"# end", and the docstring entries of those names. Edit the declarations in `config` and `schema`.
"""
