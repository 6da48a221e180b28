"""Policy gradient with neural networks. JAX is imported here and nowhere else."""
