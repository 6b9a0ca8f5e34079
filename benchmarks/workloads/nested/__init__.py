"""The nested and irregular primitives: filters, sorts, segments and matrices."""
