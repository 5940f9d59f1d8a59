description: Copies of the footprint between a GPU and the aperture's memory, by a copy engine or by the SMs
pattern: transfer
parameters:
  engine: {default: copy, values: [copy, sm]}
  direction: {default: read, values: [read, write, both]}
  mirrored: false
  repeats: {default: 1, min: 1, max: 1024}
transfer: {size: footprint, engine: engine, direction: direction, mirrored: mirrored, repeats: repeats}
requires:
  - {that: footprint >= 16, reason: transfer needs at least 16 bytes}
  - {that: cache_control == 'none', reason: "a transfer is timed over copies in a row, so it has no cold state"}
  - {that: repeats == 1 or (engine == 'sm' and direction == 'both'), reason: repeats is for engine=sm with direction=both}
  - that: not mirrored or (aperture == 'peer' and topology not in ('all_to_one', 'one_to_all'))
    reason: only a pair of GPUs can mirror a transfer
