"""What people look at: image grids, curves and tables."""
