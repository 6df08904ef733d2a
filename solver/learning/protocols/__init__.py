"""What one cycle of training does, and the outer loop that picks the cycles."""
