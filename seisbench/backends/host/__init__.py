"""What the back ends that run on the CPU share."""
