"""3D frames: contact search, joints, beam and joint elements, and the direct solver."""
