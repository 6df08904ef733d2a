"""2D frames: intersection search, rigid joints, beam elements and the direct solver."""
