"""One fitted model, without labels: the protocol, its fast forms and a reader per library."""
