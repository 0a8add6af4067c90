"""What labels mean: time, axes, units, areas, and the alignment of arrays."""
