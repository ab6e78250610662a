# Tags on everything, with more on one node group and on its volumes.
version: 1
name: tags
vars: {env: staging}
tags: {env: "{{ vars.env }}", team: platform}
cluster: {version: "1.34"}
nodeGroups:
  web:
    tags: {cost-centre: web}
    tagSpecifications:
      volume: {backup: daily}
