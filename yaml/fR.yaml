# Hu-Sawicki f(R) gravity: n_g, xi_gg and DeltaSigma of a mock made by the model itself, at z = 0.
#   mpirun -n 2 cobaya-run yaml/fR.yaml
#   mgemu plot chains/fR
theory:
  mgemu_cobaya.HaloTheory:
    gravity: fR

likelihood:
  mgemu_likelihoods.Joint:
    data: shipped:mock_fR.h5

params:
  omegam:
    prior: {min: 0.11, max: 0.54}
    ref: {dist: norm, loc: 0.31315, scale: 0.003}
  h:
    prior: {min: 0.6, max: 0.82}
    ref: {dist: norm, loc: 0.6737, scale: 0.005}
  S8:
    prior: {min: 0.6, max: 0.9}
    ref: {dist: norm, loc: 0.83954, scale: 0.003}
  log10_fR0:
    prior: {min: -8, max: -4.5}
    ref: {dist: norm, loc: -5, scale: 0.03}
  log10_Mmin:
    prior: {min: 11.5, max: 14}
    ref: {dist: norm, loc: 12.5, scale: 0.005}
  sigma_logM:
    prior: {min: 0.05, max: 1.2}
    ref: {dist: norm, loc: 0.6915, scale: 0.005}
  log10_M1:
    prior: {min: 11.5, max: 15}
    ref: {dist: norm, loc: 12.6, scale: 0.005}
  kappa:
    prior: {min: 0, max: 3}
    ref: {dist: norm, loc: 0.51, scale: 0.02}
  alpha:
    prior: {min: 0.3, max: 2}
    ref: {dist: norm, loc: 0.9168, scale: 0.003}

sampler:
  mgemu_cobaya.SurrogateSampler:
    effective_samples: 1000

output: chains/fR
