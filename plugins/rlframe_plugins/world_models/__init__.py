"""World Models: a latent model of the env, and a small controller that is evolved on its features."""
