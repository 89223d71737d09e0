"""What the back ends that run on a GPU share: finding cards, their memory, and their meters."""
