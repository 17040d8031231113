{image: "", nodes: 1, rate: 1, config: "", script: ""}
