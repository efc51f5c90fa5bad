"""What Heddle adds to `triton.experimental`, on whose path this folder is."""
