"""Growing forests and boosted trees for squared error."""
