# The 33 runs that the shipped emulators learn from. See docs/simulations.md.
format_version: 1
defaults:
  omegam: 0.31315
  h: 0.6737
  S8: 0.83954
  box: 512
  particles: 512
  z: [0, 0.25, 0.5, 0.75, 1, 1.5, 2]
  seed: 1
  amplitudes: fixed
runs:
  - {name: fid_512_1p, models: [GR, F4.5, F5, F5.5, F6, N0.3, N1, N5]}
  - {name: fid_512_1m, models: [GR, F5, N1], amplitudes: reversed}
  - {name: fid_512_2p, models: [GR], seed: 2}
  - {name: fid_512_2m, models: [GR], seed: 2, amplitudes: reversed}
  - {name: fid_512_4p, models: [GR], seed: 4}
  - {name: fid_512_4m, models: [GR], seed: 4, amplitudes: reversed}
  - {name: fid_512_5p, models: [GR], seed: 5}
  - {name: fid_512_5m, models: [GR], seed: 5, amplitudes: reversed}
  - {name: fid_256_3p, models: [GR, F6, F7], seed: 3, box: 256}
  - {name: c1_512_1p, models: [GR, F4.8, N0.5], omegam: 0.22, h: 0.72, S8: 0.74}
  - {name: c2_512_1p, models: [GR, F5.2, N0.35], omegam: 0.42, h: 0.64, S8: 0.88}
  - {name: c3_512_1p, models: [GR, F4.7, N0.8], omegam: 0.38, h: 0.74, S8: 0.70}
  - {name: c4_512_1p, models: [GR, F5.4, N0.3], omegam: 0.24, h: 0.64, S8: 0.87}
  - {name: c5_512_1p, models: [GR], S8: 0.70}
