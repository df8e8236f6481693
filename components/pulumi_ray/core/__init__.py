"""Problems, nested data, quantities, placeholders and YAML. Nothing here knows of Ray."""
