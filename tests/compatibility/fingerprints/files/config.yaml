learning_rate: 3.0e-4
remat_policy: full
