"""The measures of importance that need no model."""
