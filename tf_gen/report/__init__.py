"""What people look at: image sheets, curves and tables."""
