# The N-body galaxy mock of Ruan et al., below 0.7 Mpc/h, with the HOD free.
# Its truth is omegam = 0.31315, h = 0.6737, S8 = 0.83954. docs/public-data.md says how to get the files.
#   MGEMU_DATA=... mpirun -n 2 cobaya-run yaml/nbody_free_hod.yaml
theory:
  mgemu_cobaya.HaloTheory:
    gravity: GR
    # The mock was populated on FORGE's friends-of-friends groups.
    halo_definition: groups

likelihood:
  mgemu_likelihoods.Joint:
    data:
      z: 0
      length_unit: Mpc/h
      comoving: true
      number_density:
        file: $MGEMU_DATA/forge_bridge/HM_HOD_ng.txt
        row: 1
        unit: h^3 Mpc^-3
        relative_error: 0.01
      xi_gg:
        file: $MGEMU_DATA/forge_bridge/HM_HOD_xi_gg_sim.dat
        columns: {radius: 1, value: 2, error: 3}
        bins: {min: 0.1, max: 10, count: 59, spacing: log, every: 2}
    scale_cuts: {xi_gg: [0.1, 0.71]}
    # As the mock was populated.
    log10_mass_range: [12.5, 14.0]
    satellite_concentration: diemer19
    # The listed errors alone, which makes this the stricter test.
    model_error: false

params:
  omegam:
    prior: {min: 0.11, max: 0.54}
    ref: {dist: norm, loc: 0.31315, scale: 0.002}
  h:
    prior: {min: 0.6, max: 0.82}
    ref: {dist: norm, loc: 0.6737, scale: 0.005}
  S8:
    prior: {min: 0.6, max: 0.9}
    ref: {dist: norm, loc: 0.83954, scale: 0.002}
  log10_Mmin:
    prior: {min: 12, max: 13}
    ref: {dist: norm, loc: 12.5, scale: 0.003}
  sigma_logM:
    prior: {min: 0.1, max: 1}
    ref: {dist: norm, loc: 0.6915, scale: 0.003}
  log10_M1:
    prior: {min: 12, max: 13.5}
    ref: {dist: norm, loc: 12.6, scale: 0.003}
  kappa:
    prior: {min: 0, max: 2}
    ref: {dist: norm, loc: 0.51, scale: 0.01}
  alpha:
    prior: {min: 0.5, max: 1.5}
    ref: {dist: norm, loc: 0.9168, scale: 0.003}

sampler:
  mgemu_cobaya.SurrogateSampler:
    effective_samples: 1000

output: chains/nbody_free_hod
