# The replicas of compose.yaml. Known providers switch on from their variables in .env.
store: ${TURNGATE_STORE}
redis: ${TURNGATE_REDIS}
keys:
  admin: {secret: "${TURNGATE_ADMIN_KEY}", admin: true}  # `manage: true` would let it change keys
shutdown: {delay: 5, drain: 25}
