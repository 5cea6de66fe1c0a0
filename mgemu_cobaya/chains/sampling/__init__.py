"""The default sampler of run files: Markov chains that move on a learnt surrogate of the posterior."""
