# Written by scripts/expected_norms.py from float64 runs of the reference variant.
- case:
    problem: acoustic
  norms:
    u: 144.9966373
- case:
    problem: acoustic_sa
  norms:
    u: 171.0768362
- case:
    problem: tti
  norms:
    u: 139.4765984
    v: 142.8266749
- case:
    problem: elastic
  norms:
    v_x: 0.3371676352
    v_y: 0.3371676352
    v_z: 0.5983367719
    tau_xx: 1.416905364
    tau_xy: 0.3498439719
    tau_xz: 0.7805911336
    tau_yy: 1.416905364
    tau_yz: 0.7805911336
    tau_zz: 1.730989626
- case:
    problem: viscoelastic
  norms:
    v_x: 0.4657880325
    v_y: 0.4657880325
    v_z: 0.7047257206
    t_xx: 1.738775223
    t_xy: 0.4193951145
    t_xz: 0.7530341881
    t_yy: 1.738775223
    t_yz: 0.7530341881
    t_zz: 2.024924074
    r_xx: 0.0006183160636
    r_xy: 0.0001262543393
    r_xz: 0.0002226477144
    r_yy: 0.0006183160636
    r_yz: 0.0002226477144
    r_zz: 0.0006877286051
