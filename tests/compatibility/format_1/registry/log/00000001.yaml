checksum: 0a11590ec90872bfbce180addeb83ae32c93dae93d2953deac14f86432dc20f9
format: 1
version: 1
parent: null
created: "2027-01-04T16:53:46+00:00"
action: "init"
content: {
    "change": {
      "classes": [
        "bow",
        "squat",
        "wave"
      ],
      "removed": [],
      "experts": [
        0,
        1
      ],
      "restored": null,
      "scores": {
        "overall": {
          "clips": 6,
          "accuracy": 1.0
        },
        "taught": [],
        "old_before": {
          "clips": 0,
          "accuracy": null
        },
        "old_after": {
          "clips": 0,
          "accuracy": null
        }
      },
      "seed": 0,
      "device": "cpu",
      "libraries": {
        "python": "3.11.7",
        "increhar": "0.1.0",
        "torch": "2.13.0+cpu",
        "numpy": "2.4.6",
        "scikit-learn": "1.9.1",
        "safetensors": "0.8.0"
      }
    },
    "model": {
      "recipe": {
        "normalise": "clip",
        "timing": "resample",
        "frames": 32,
        "network": "compact",
        "channels": [
          16,
          32
        ],
        "strides": [
          2,
          2
        ],
        "first_kernel": 5,
        "kernel": 3,
        "width": 1.0,
        "widen_from": 5000,
        "dropout": 0.0,
        "encoder": "st-gcn",
        "gru_layers": 1,
        "gru_units": 64,
        "decoder": "fixed-states",
        "cluster_model": "mixture",
        "clusters": 2,
        "variance_floor": 0.001,
        "classifier": "majority",
        "routing": "arbiter",
        "ridge": 2.0,
        "sure_lead": 0.7,
        "optimiser": "adamw",
        "schedule": "one-cycle",
        "batch": 32,
        "learning_rate": 0.01,
        "gru_learning_rate": 0.003,
        "expert_learning_rate": 0.006,
        "weight_decay": 0.1,
        "label_smoothing": 0.2,
        "sketch": 1.0,
        "encoder_steps": 300,
        "encoder_epochs": 0,
        "expert_steps": 40,
        "expert_epochs": 0.0,
        "expert_start": "latest",
        "balance": "classes",
        "other_share": 0.3,
        "new_place_share": 0.2,
        "clips_per_class": 100,
        "held_out_share": 0.2,
        "crop": 0.15,
        "warp": 0.1,
        "amplitude": 0.3,
        "turn": 35.0,
        "tilt": 9.0,
        "shear": 0.2,
        "stretch": 0.25,
        "shift": 0.2,
        "noise": 0.05,
        "shear_chance": 1.0,
        "flip_chance": 0.0,
        "mirror_chance": 0.0,
        "joint_mask_chance": 0.0,
        "axis_mask_chance": 0.0,
        "noise_chance": 0.0,
        "blur_chance": 0.0,
        "pretrain_epochs": 100.0,
        "queue": 32768,
        "momentum": 0.99,
        "temperature": 0.07
      },
      "form": "201dd8bff7c79af3770cd01af4c8c4be0fbb89ee84aaa8ec6136e120fc01f802",
      "layout": "kinect-v1, 3D",
      "classes": [
        {
          "name": "bow",
          "cluster": 0,
          "clips": 10,
          "held_out": 2,
          "index": "6d132c24e5546f5014d7c258b118140f8b62d48d1739f9035f4fff6ad569db43",
          "shards": [
            "af7888970a761c900643888515ab314ab18577e8a089ee60132f3978ef1dd19b"
          ],
          "frames": [
            21.0,
            36.2
          ],
          "fps": 15.0,
          "people": 1,
          "either_side": false
        },
        {
          "name": "squat",
          "cluster": 0,
          "clips": 10,
          "held_out": 2,
          "index": "9d495dcebf10cad1ea41615e6249e473d67381ec8aee5620e0e223fc74225cbf",
          "shards": [
            "6deb03e6489bc963e77b026d2d958c2aebc2503057fe8eab7083cf805342c386"
          ],
          "frames": [
            22.0,
            34.9
          ],
          "fps": 15.0,
          "people": 1,
          "either_side": false
        },
        {
          "name": "wave",
          "cluster": 1,
          "clips": 10,
          "held_out": 2,
          "index": "c74a34d26b61f5e813a8a43f89e668facdb0a7f21c33b98b79b96c8f909289c8",
          "shards": [
            "48c543e160306253e48bb09e2b6a041d5f100af8df2d810b3544af1d2b9c3ec5"
          ],
          "frames": [
            22.9,
            39.6
          ],
          "fps": 15.0,
          "people": 1,
          "either_side": false
        }
      ],
      "encoder": "4b78bdb129daeb6702c2d46efa383a1327d5c9e7d60b51eed5d22b4960568098",
      "clusters": "454d3d497cd1b8ec41f6cd2f70b5e7a95be811806330c3b3acd1e1b1d1c86592",
      "cluster_count": 2,
      "experts": {
        "0": {
          "version": 1,
          "weights": "01714e2112ce6ba03e4f2d0d3bb587c65a40936bd57c78b77b87e958bb7bc182",
          "classes": [
            "bow",
            "squat"
          ]
        },
        "1": {
          "version": 1,
          "weights": "a51fc465494040e1cf22aa7d37a469d7af0f60215b768de098464f30b869d512",
          "classes": [
            "wave"
          ]
        }
      },
      "arbiter": "6ad21d31a6970c24dfc8224e3767e11b78d79e552220da27ac2aeaf3ccd438ee",
      "usual": "b2229bb3750f980ffcb818f944c0d37f8c68d7972063f726aa9929a0fe66a02c",
      "answers": "e5d65db1e9157e92fb67d3fc5b6569b1edde1857e6e629ad559d806182d77a11",
      "retired": "3797462b46287e26e321f01207f17fe82253f7f233bf589d5054870887010c70",
      "place": 0,
      "thresholds": {}
    }
  }
blobs: [
    "01714e2112ce6ba03e4f2d0d3bb587c65a40936bd57c78b77b87e958bb7bc182",
    "201dd8bff7c79af3770cd01af4c8c4be0fbb89ee84aaa8ec6136e120fc01f802",
    "3797462b46287e26e321f01207f17fe82253f7f233bf589d5054870887010c70",
    "454d3d497cd1b8ec41f6cd2f70b5e7a95be811806330c3b3acd1e1b1d1c86592",
    "48c543e160306253e48bb09e2b6a041d5f100af8df2d810b3544af1d2b9c3ec5",
    "4b78bdb129daeb6702c2d46efa383a1327d5c9e7d60b51eed5d22b4960568098",
    "6ad21d31a6970c24dfc8224e3767e11b78d79e552220da27ac2aeaf3ccd438ee",
    "6d132c24e5546f5014d7c258b118140f8b62d48d1739f9035f4fff6ad569db43",
    "6deb03e6489bc963e77b026d2d958c2aebc2503057fe8eab7083cf805342c386",
    "9d495dcebf10cad1ea41615e6249e473d67381ec8aee5620e0e223fc74225cbf",
    "a51fc465494040e1cf22aa7d37a469d7af0f60215b768de098464f30b869d512",
    "af7888970a761c900643888515ab314ab18577e8a089ee60132f3978ef1dd19b",
    "b2229bb3750f980ffcb818f944c0d37f8c68d7972063f726aa9929a0fe66a02c",
    "c74a34d26b61f5e813a8a43f89e668facdb0a7f21c33b98b79b96c8f909289c8",
    "e5d65db1e9157e92fb67d3fc5b6569b1edde1857e6e629ad559d806182d77a11"
  ]
