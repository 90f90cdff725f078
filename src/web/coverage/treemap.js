// Lays out areas as rectangles that are as near to squares as they can be.

/** @typedef {{x: number, y: number, width: number, height: number}} Box */

/**
 * A box for each size, in order. Sizes must be positive, and the largest first.
 * @param {number[]} sizes
 * @param {Box} whole
 * @returns {Box[]}
 */
export function squarify(sizes, whole) {
  let { x, y, width, height } = whole;
  const scale = (width * height) / sizes.reduce((sum, size) => sum + size, 0);
  const areas = sizes.map((size) => size * scale);
  const boxes = [];
  for (let first = 0; first < areas.length; ) {
    const side = Math.min(width, height);
    /** @type {(total: number, smallest: number) => number} */
    const worstShape = (total, smallest) =>
      Math.max((side ** 2 * areas[first]) / total ** 2, total ** 2 / (side ** 2 * smallest));
    let total = areas[first];
    let past = first + 1;
    while (
      past < areas.length &&
      worstShape(total + areas[past], areas[past]) <= worstShape(total, areas[past - 1])
    ) {
      total += areas[past++];
    }
    const depth = total / side;
    const isColumn = width >= height;
    let along = 0;
    for (const area of areas.slice(first, past)) {
      const length = area / depth;
      boxes.push(
        isColumn
          ? { x, y: y + along, width: depth, height: length }
          : { x: x + along, y, width: length, height: depth },
      );
      along += length;
    }
    if (isColumn) [x, width] = [x + depth, width - depth];
    else [y, height] = [y + depth, height - depth];
    first = past;
  }
  return boxes;
}
