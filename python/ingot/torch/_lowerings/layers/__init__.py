"""Networks' layers and losses, their gradients, and the steps of optimisers."""
