// Draws 3D traces on a 2D canvas, rotatable by pointer and arrow keys. Plotly's 3D renderer requires WebGL,
// which is disabled in many browsers.
const PIXELS_PER_RADIAN = 120;
// The equivalent pointer movement, in pixels.
const MOVEMENT_BY_KEY = { ArrowLeft: [-15, 0], ArrowRight: [15, 0], ArrowUp: [0, -15], ArrowDown: [0, 15] };
// Each marker is a regular polygon: [vertex count, angle of the first vertex].
const POLYGON_BY_SYMBOL = { square: [4, Math.PI / 4], diamond: [4, 0] };
const CIRCLE_POLYGON = [12, 0];

function getTracePoints(trace) {
  return trace.x.map((x, index) => [x, trace.y[index], trace.z[index]]);
}

function drawScatter3d(container, traces) {
  const canvas = container.appendChild(Object.assign(document.createElement("canvas"), { tabIndex: 0 }));
  const context = canvas.getContext("2d");
  const markerTraces = traces.filter((trace) => trace.mode === "markers");
  const lineTraces = traces.filter((trace) => trace.mode?.startsWith("lines"));
  const points = [...markerTraces, ...lineTraces].flatMap(getTracePoints);
  const zValues = points.map((point) => point[2]);
  const centerZ = (Math.min(...zValues) + Math.max(...zValues)) / 2;
  const boundingRadius = Math.max(...points.map(([x, y, z]) => Math.hypot(x, y, z - centerZ))) || 1;
  let azimuth = 0.5; // radians around the z axis
  let elevation = 0.35; // radians above the xy plane

  // Returns the orthographic projection [canvas x, canvas y, depth]. Depth is in [-1, 1], and 1 is farthest.
  function projectPoint([x, y, z]) {
    const scale = Math.min(canvas.clientWidth - 40, canvas.clientHeight + 40) / 2 / boundingRadius;
    const rotatedX = x * Math.cos(azimuth) - y * Math.sin(azimuth);
    const rotatedY = x * Math.sin(azimuth) + y * Math.cos(azimuth);
    const vertical = (z - centerZ) * Math.cos(elevation) + rotatedY * Math.sin(elevation);
    const depth = (rotatedY * Math.cos(elevation) - (z - centerZ) * Math.sin(elevation)) / boundingRadius;
    return [canvas.clientWidth / 2 + rotatedX * scale, canvas.clientHeight / 2 + 10 - vertical * scale, depth];
  }

  function drawMarker({ color, symbol }, x, y, radius) {
    const [vertexCount, startAngle] = POLYGON_BY_SYMBOL[symbol] ?? CIRCLE_POLYGON;
    context.beginPath();
    for (let vertex = 0; vertex < vertexCount; vertex++) {
      const angle = startAngle + (2 * Math.PI * vertex) / vertexCount;
      context.lineTo(x + radius * Math.cos(angle), y + radius * Math.sin(angle));
    }
    context.fillStyle = color;
    context.fill();
  }

  // Draws a polyline and its text labels, which are clamped horizontally to the canvas.
  function drawLineTrace(trace) {
    const path = getTracePoints(trace).map(projectPoint);
    context.strokeStyle = trace.line.color;
    context.fillStyle = trace.line.color;
    context.lineWidth = trace.line.width / 2;
    context.beginPath();
    for (const [x, y] of path) context.lineTo(x, y);
    context.stroke();
    trace.text?.forEach((text, index) => {
      const textWidth = context.measureText(text).width;
      const textX = Math.min(Math.max(path[index][0] - textWidth / 2, 0), canvas.clientWidth - textWidth);
      const textY = path[index][1] - 8;
      Object.assign(context, { fillStyle: trace.textfont.color, strokeStyle: "white", lineWidth: 4 });
      context.strokeText(text, textX, textY);
      context.fillText(text, textX, textY);
    });
  }

  // Draws the markers from back to front (the painter's algorithm). Size and opacity decrease with depth.
  function drawScene() {
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = `13px ${getComputedStyle(container).fontFamily}`;
    context.lineJoin = "round";
    const markers = markerTraces.flatMap((trace) => getTracePoints(trace).map((point) => [...projectPoint(point), trace.marker]));
    for (const [x, y, depth, marker] of markers.sort((a, b) => b[2] - a[2])) {
      context.globalAlpha = 0.62 - 0.3 * depth;
      drawMarker(marker, x, y, marker.size * (1 - 0.3 * depth));
    }
    context.globalAlpha = 1;
    lineTraces.forEach(drawLineTrace);
  }

  function rotateScene(deltaX, deltaY) {
    azimuth += deltaX / PIXELS_PER_RADIAN;
    elevation = Math.min(Math.max(elevation + deltaY / PIXELS_PER_RADIAN, -Math.PI / 2), Math.PI / 2);
    drawScene();
  }

  let previousPointerEvent;
  canvas.onpointerdown = (event) => {
    previousPointerEvent = event;
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (!canvas.hasPointerCapture(event.pointerId)) return;
    rotateScene(event.clientX - previousPointerEvent.clientX, event.clientY - previousPointerEvent.clientY);
    previousPointerEvent = event;
  };
  canvas.onkeydown = (event) => {
    const movement = MOVEMENT_BY_KEY[event.key];
    if (!movement) return;
    event.preventDefault();
    rotateScene(...movement);
  };
  new ResizeObserver(drawScene).observe(canvas);
}
