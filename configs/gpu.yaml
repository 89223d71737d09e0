# Four equations at three space orders, on one GPU. To scale over several GPUs, with one rank each:
#   seisbench sweep gpu --set strong_scaling=1,2,4
name: gpu
defaults: {device: gpu, shape: [384, 384, 384], steps: 200}
sweep:
  problem: [acoustic, tti, elastic, viscoelastic]
  space_order: [4, 8, 12]
