"""From a cube to smaller cubes: drivers, regions, composites, significance and change."""
