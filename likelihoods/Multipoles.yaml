# It has the options of mgemu_likelihoods.Joint, with this default.
probes: [multipoles]
