"""Measures of how close samples are to data: feature networks, scores on features, and statistics on pixels."""
