"""The paper's 2D model: filaments under a rigid barrier that diffuses."""
