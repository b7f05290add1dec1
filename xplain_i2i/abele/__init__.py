"""ABELE: a neighbourhood in an autoencoder's latent space, a surrogate tree, rules and exemplars."""
