"""One change to a valid file in each row. tests/rules/test_rules.py runs them."""
