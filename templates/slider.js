// Swaps in the answer that the engine worked out for each ratio. There are no statistics here.
const mover = document.getElementById("mover");
const slider = mover.querySelector("input");
const stops = document.querySelectorAll("template");

function show() {
  const stop = stops[slider.value];
  document.getElementById("answer").replaceChildren(stop.content.cloneNode(true));
  mover.querySelector("output").textContent = stop.dataset.cost;
  slider.setAttribute("aria-valuetext", stop.dataset.cost);
  mover.classList.toggle("off", slider.value !== slider.defaultValue);
}

slider.addEventListener("input", show);
mover.querySelector("button").addEventListener("click", () => {
  slider.value = slider.defaultValue;
  show();
  slider.focus();
});
mover.hidden = false;
show();
