"""A fitted model in other libraries' formats. See docs/export.md."""
