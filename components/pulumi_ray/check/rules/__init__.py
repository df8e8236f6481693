"""The rules, by subject. Every module here is loaded, which registers its rules."""
