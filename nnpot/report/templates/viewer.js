// The 3D view, drawn by 3Dmol.js from the data of movie.py.
"use strict";
{
  const MILLISECONDS_A_FRAME = 40, MOST_BALLS = 1000, MOST_LABELS = 3, LIT = "#d6168b";
  const SOFTWARE = /swiftshader|llvmpipe|basic render/i;
  const byId = (id) => document.getElementById(id);
  const floats = (text) => new Float32Array($3Dmol.base64ToArray(text).buffer);
  const placed = (positions, k) => {
    const [x, y, z] = positions.subarray(3 * k, 3 * k + 3);
    return { x, y, z };
  };
  const rounded = (value) => Number(value.toPrecision(2));

  // 3Dmol.js paints after most calls, which is slow where WebGL runs without a graphics card.
  const paintOncePerFrame = (renderer) => {
    const paint = renderer.render.bind(renderer);
    let request = null;
    renderer.render = (...scene) => {
      request ??= requestAnimationFrame(() => {
        request = null;
        paint(...scene);
      });
    };
  };

  class Movie {
    constructor(data, antialias) {
      this.data = data;
      this.positions = floats(data.positions);
      this.pointed = { atoms: new Set(), residue: null };
      byId("stage").replaceChildren();
      $3Dmol.setSyncSurface(true);
      this.viewer = $3Dmol.createViewer(byId("stage"), {
        defaultcolors: $3Dmol.elementColors.Jmol,
        backgroundColor: "white",
        antialias,
      });
      paintOncePerFrame(this.viewer.getRenderer());
      this.model = this.addModel(data, this.positions);
      this.atoms = this.model.selectedAtoms({});
      this.pocket = data.pocket && this.addModel(data.pocket, floats(data.pocket.positions));
      this.scales = data.relevance ? this.relevanceScales(data.relevance) : {};
      this.field = data.field && {
        charges: floats(data.field.charges),
        radii: floats(data.field.radii),
      };
      this.points = floats(data.points);
      this.viewer.zoomTo({ model: this.model });
      this.viewer.zoom(this.pocket ? 0.85 : 0.95);
    }

    get frame() {
      return byId("frame").valueAsNumber;
    }

    addModel({ elements, neighbours, residues }, positions) {
      const model = this.viewer.addModel();
      model.addAtoms(
        elements.map((elem, k) => ({
          elem,
          bonds: neighbours[k],
          resi: residues?.[k],
          ...placed(positions, k),
        })),
      );
      return model;
    }

    // For each colouring, the values [frames × atoms], and the size that gets the full colour.
    relevanceScales({ values, means }) {
      const relevance = floats(values), mean = floats(means);
      const change = relevance.map((value, k) => value - mean[k % mean.length]);
      const scale = (own) => ({
        values: own,
        reach: own.map(Math.abs).sort()[Math.floor(0.98 * own.length)] || 1,
      });
      return { relevance: scale(relevance), change: scale(change) };
    }

    // kcal/mol. The sum is that of `field_binding`, so the surface can follow the trajectory.
    chargeBinding(x, y, z) {
      const { charges, radii } = this.field, start = this.shown * this.atoms.length;
      let sum = 0;
      this.atoms.forEach((atom, k) => {
        const distance = Math.sqrt((atom.x - x) ** 2 + (atom.y - y) ** 2 + (atom.z - z) ** 2);
        sum += charges[start + k] / Math.max(distance, radii[k]);
      });
      return -this.data.field.coulomb * sum;
    }

    nearestPoint(x, y, z) {
      const p = this.points;
      let best = 0, least = Infinity;
      for (let k = 0; k < p.length; k += 3) {
        const square = (p[k] - x) ** 2 + (p[k + 1] - y) ** 2 + (p[k + 2] - z) ** 2;
        if (square < least) [best, least] = [k / 3, square];
      }
      return best;
    }

    draw() {
      const { data, frame } = this;
      this.shown = frame;
      this.atoms.forEach((atom, k) => {
        Object.assign(atom, placed(this.positions, frame * this.atoms.length + k));
      });
      byId("scales").textContent = `${this.drawAtoms()} ${this.drawSurface()}`;
      byId("when").value = `frame ${data.frames[frame]}`;
      for (const axes of document.querySelectorAll(".axes")) {
        const share = (data.x[frame] - axes.dataset.from) / (axes.dataset.to - axes.dataset.from);
        for (const end of ["x1", "x2"]) axes.lastElementChild.setAttribute(end, `${100 * share}%`);
      }
      this.drawPointed();
    }

    drawAtoms() {
      const { labels, relevance } = this.data, scale = this.scales[byId("colouring").value];
      const colorfunc = ({ index, color }) => {
        if (!scale || index >= labels.length) return color;
        const share = scale.values[this.shown * labels.length + index] / scale.reach;
        const hue = relevance.hues[share < 0 ? 0 : 1], strength = Math.min(Math.abs(share), 1);
        return new $3Dmol.Color(...hue.map((part) => 1 - strength * (1 - part * part))).getHex();
      };
      const bonds = this.atoms.length > MOST_BALLS ? { line: {} } : { stick: { radius: 0.11 } };
      this.model.setStyle({}, { ...bonds, sphere: { scale: 0.26, colorfunc } });
      return scale ? `Atoms: blue to orange is ±${rounded(scale.reach)} eV.` : "";
    }

    drawSurface() {
      const name = byId("surface").value, surface = this.data.surfaces[name];
      this.viewer.removeAllSurfaces();
      if (!surface) return "";
      if (name !== "charge" && this.shown) return "This surface exists for the first frame only.";
      const values = floats(surface.values);
      const getVal = (x, y, z) =>
        name === "charge" ? this.chargeBinding(x, y, z) : values[this.nearestPoint(x, y, z)];
      const volscheme = new $3Dmol.Gradient.RWB(surface.reach, -surface.reach);
      const style = { opacity: 0.62, voldata: { getVal }, volscheme };
      this.viewer.addSurface("VDW", style, { model: this.model });
      return `Surface: red binds and blue repels, up to ${rounded(surface.reach)} kcal/mol.`;
    }

    drawPointed() {
      const { viewer, data } = this, { atoms, residue } = this.pointed;
      const label = (text, { x, y, z }) => {
        const style = { fontSize: 13, backgroundColor: LIT, inFront: true, position: { x, y, z } };
        viewer.addLabel(text, style, undefined, true);
      };
      viewer.removeAllShapes();
      if (viewer.labels.length) viewer.removeAllLabels();
      data.labels.forEach((index, k) => {
        if (!atoms.has(String(index))) return;
        const { x, y, z, elem } = this.atoms[k];
        viewer.addSphere({ center: { x, y, z }, radius: 0.55, color: LIT });
        if (atoms.size <= MOST_LABELS) label(`${elem}${index}`, this.atoms[k]);
      });
      if (this.pocket) {
        const chosen = { predicate: (atom) => String(atom.resi) === residue };
        this.pocket.setStyle({}, { stick: { radius: 0.04 } });
        this.pocket.setStyle(chosen, { stick: { radius: 0.2, colorscheme: "magentaCarbon" } });
        const [first] = this.pocket.selectedAtoms(chosen);
        if (first) label(data.pocket.names[residue], first);
      }
      viewer.render();
    }
  }

  const connect = (movie) => {
    const slider = byId("frame"), button = byId("play"), { x } = movie.data;
    let timer = null;
    const go = (frame) => {
      slider.value = frame;
      movie.draw();
    };
    const step = () => {
      go((movie.frame + 1) % x.length);
      timer = setTimeout(step, MILLISECONDS_A_FRAME);
    };
    const pause = () => {
      clearTimeout(timer);
      timer = null;
      button.textContent = "Play";
    };
    button.onclick = () => {
      if (timer) return pause();
      button.textContent = "Pause";
      step();
    };
    slider.oninput = byId("colouring").onchange = () => movie.draw();
    byId("surface").onchange = ({ target }) => {
      if (["", "charge"].includes(target.value)) return movie.draw();
      pause();
      go(0);
    };
    for (const axes of document.querySelectorAll(".axes")) {
      axes.onclick = (event) => {
        const { from, to } = axes.dataset, left = axes.getBoundingClientRect().left;
        const wanted = Number(from) + ((event.clientX - left) / axes.clientWidth) * (to - from);
        const gaps = x.map((value) => Math.abs(value - wanted));
        pause();
        go(gaps.indexOf(Math.min(...gaps)));
      };
    }
    document.addEventListener("pointed", ({ detail }) => {
      movie.pointed = detail;
      movie.drawPointed();
    });
    for (const each of document.querySelectorAll(".controls :disabled")) each.disabled = false;
  };

  const start = () => {
    const stage = byId("stage");
    const gl = document.createElement("canvas").getContext("webgl2");
    if (!gl) {
      stage.firstElementChild.textContent = "The 3D view needs WebGL. Turn it on in the browser.";
      stage.dataset.state = "unavailable";
      return;
    }
    // Smooth edges make a frame five times as slow where WebGL runs without a graphics card.
    const card = gl.getExtension("WEBGL_debug_renderer_info");
    const antialias = !SOFTWARE.test(card ? gl.getParameter(card.UNMASKED_RENDERER_WEBGL) : "");
    const script = document.createElement("script");
    script.textContent = byId("library").textContent;
    document.head.append(script);
    window.movie = new Movie(JSON.parse(byId("data").textContent), antialias);
    connect(window.movie);
    window.movie.draw();
    requestAnimationFrame(() => (stage.dataset.state = "ready"));
  };

  // The library takes a moment to start, and the answer should be on the screen by then.
  requestAnimationFrame(() => setTimeout(start));
}
