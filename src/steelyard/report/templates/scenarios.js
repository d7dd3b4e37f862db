const scenarios = JSON.parse(document.getElementById("scenarios").textContent);
const controls = [...document.querySelectorAll(".controls input")];

function showScenario() {
  const [miss, alarm, capacity] = controls.map((control) => control.valueAsNumber);
  const scenario = scenarios[miss][alarm][capacity];
  for (const place of document.querySelectorAll("[data-figure]")) {
    place.textContent = scenario[place.dataset.figure];
  }
  for (const control of controls) {
    control.setAttribute("aria-valuetext", scenario[control.id]);
  }
}

controls.forEach((control) => control.addEventListener("input", showScenario));
showScenario();
