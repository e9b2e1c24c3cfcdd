"""Options and the base `Config`. They are values only, and open no data and no checkpoint."""
