"""Trees as flat arrays: their structure, and their predictions."""
