checksum: 734b60ef6a7afdd9f3d2f6ce8a209991ea4edaf5e8b8270b10df3910dd9adb16
format: 1
version: 5
parent: 4
created: "2027-01-04T16:53:48+00:00"
action: "add-class"
content: {
    "change": {
      "classes": [
        "kick"
      ],
      "removed": [],
      "experts": [
        0
      ],
      "restored": null,
      "scores": {
        "overall": {
          "clips": 8,
          "accuracy": 1.0
        },
        "taught": [
          {
            "name": "kick",
            "score": {
              "clips": 0,
              "accuracy": null
            },
            "before": {
              "clips": 0,
              "accuracy": null
            },
            "confused_with": []
          }
        ],
        "old_before": {
          "clips": 8,
          "accuracy": 1.0
        },
        "old_after": {
          "clips": 8,
          "accuracy": 1.0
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
        "encoder_epochs": 0.0,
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
          "name": "(background)",
          "cluster": 1,
          "clips": 44,
          "held_out": 9,
          "index": "96bb477c30d082ba977f8ff1670214d11d5e994506531aeafe9cd3afe7b7e782",
          "shards": [
            "a69bdc8c9b02041bc293fbd67ff5e343d19875e1d3a10f74e9175cb91bc7490f"
          ],
          "frames": [
            12.4,
            37.0
          ],
          "fps": 15.0,
          "people": 1,
          "either_side": false
        },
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
          "name": "kick",
          "cluster": 0,
          "clips": 3,
          "held_out": 0,
          "index": "ebcab48dadc30d5e7b4e1767bbe81baa8e9f75d41cee0636ad6895e23da7bc8a",
          "shards": [
            "b57de12a0ea154d889a51d703987a32ce961af2ad081b4383eec0a4481ab2550"
          ],
          "frames": [
            23.3,
            37.7
          ],
          "fps": 15,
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
        },
        {
          "name": "yawn",
          "cluster": 1,
          "clips": 10,
          "held_out": 2,
          "index": "63ed9ac04c02032771e80919cc65b602ce0397454890d998cb5f7c731e8adfbd",
          "shards": [
            "2cc2ccb6e6f79543b4aaa1e3327a27c3d4042ddb410210e27a5ea246cd8f07dd"
          ],
          "frames": [
            22.0,
            35.3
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
          "version": 5,
          "weights": "dbccdb6f0f6cb065bc1af3c56e791ae155a775991bf8e5aec059f1341a90363c",
          "classes": [
            "bow",
            "kick",
            "squat"
          ]
        },
        "1": {
          "version": 3,
          "weights": "8b75b09d659dee048e5a9908487aa21c25703e91e75a76cd276377d6f59ae30d",
          "classes": [
            "(background)",
            "wave",
            "yawn"
          ]
        }
      },
      "arbiter": "22321af0855036eb9a2ce10d998e935109a04241a0eb3271e37977c74f389a99",
      "usual": "4c0917290aa780665b52b88095a288bc765303b903ac1756b737ca5f1f2b66fa",
      "answers": "25334a9b2eea58903b3604510bc071d885f6ab2cebaaa337c9b59694b28ca501",
      "retired": "3797462b46287e26e321f01207f17fe82253f7f233bf589d5054870887010c70",
      "place": 0,
      "thresholds": {
        "wave": 0.3
      }
    }
  }
blobs: [
    "201dd8bff7c79af3770cd01af4c8c4be0fbb89ee84aaa8ec6136e120fc01f802",
    "22321af0855036eb9a2ce10d998e935109a04241a0eb3271e37977c74f389a99",
    "25334a9b2eea58903b3604510bc071d885f6ab2cebaaa337c9b59694b28ca501",
    "2cc2ccb6e6f79543b4aaa1e3327a27c3d4042ddb410210e27a5ea246cd8f07dd",
    "3797462b46287e26e321f01207f17fe82253f7f233bf589d5054870887010c70",
    "454d3d497cd1b8ec41f6cd2f70b5e7a95be811806330c3b3acd1e1b1d1c86592",
    "48c543e160306253e48bb09e2b6a041d5f100af8df2d810b3544af1d2b9c3ec5",
    "4b78bdb129daeb6702c2d46efa383a1327d5c9e7d60b51eed5d22b4960568098",
    "4c0917290aa780665b52b88095a288bc765303b903ac1756b737ca5f1f2b66fa",
    "63ed9ac04c02032771e80919cc65b602ce0397454890d998cb5f7c731e8adfbd",
    "6d132c24e5546f5014d7c258b118140f8b62d48d1739f9035f4fff6ad569db43",
    "6deb03e6489bc963e77b026d2d958c2aebc2503057fe8eab7083cf805342c386",
    "8b75b09d659dee048e5a9908487aa21c25703e91e75a76cd276377d6f59ae30d",
    "96bb477c30d082ba977f8ff1670214d11d5e994506531aeafe9cd3afe7b7e782",
    "9d495dcebf10cad1ea41615e6249e473d67381ec8aee5620e0e223fc74225cbf",
    "a69bdc8c9b02041bc293fbd67ff5e343d19875e1d3a10f74e9175cb91bc7490f",
    "af7888970a761c900643888515ab314ab18577e8a089ee60132f3978ef1dd19b",
    "b57de12a0ea154d889a51d703987a32ce961af2ad081b4383eec0a4481ab2550",
    "c74a34d26b61f5e813a8a43f89e668facdb0a7f21c33b98b79b96c8f909289c8",
    "dbccdb6f0f6cb065bc1af3c56e791ae155a775991bf8e5aec059f1341a90363c",
    "ebcab48dadc30d5e7b4e1767bbe81baa8e9f75d41cee0636ad6895e23da7bc8a"
  ]
