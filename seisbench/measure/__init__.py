"""The run itself: prepare, tune, warm up, time, check."""
