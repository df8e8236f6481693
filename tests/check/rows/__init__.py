"""One change to a valid file in each row. tests/check/test_rules.py runs them."""
