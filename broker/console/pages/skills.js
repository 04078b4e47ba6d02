/** The skill registry: upload, search, edit and delete. */
/** @import { Skill, Visit } from "../core/types.js" */
import { h } from "../core/dom.js";
import { Failure } from "../core/failure.js";
import { moment, size } from "../core/format.js";
import { listSkills, request, skillPath } from "../core/rest.js";
import { t } from "../core/text.js";
import { button, field, iconButton, toast } from "../widgets/controls.js";
import { confirmThen, openDialog } from "../widgets/dialog.js";
import { icon } from "../widgets/icons.js";
import { live } from "../widgets/live.js";
import { card, empty, noMatch, pageHeader } from "../widgets/parts.js";
import { Pager, table } from "../widgets/table.js";

/** @param {File} file */
function openUpload(file) {
  const [name, description] = [h("input"), h("textarea", { rows: 2 })];
  const submit = async () => {
    // A folder can be dropped but not read, and fetch would report that as a lost connection.
    await file
      .slice(0, 1)
      .arrayBuffer()
      .catch(() => {
        throw new Failure(t("That cannot be read. If it is a folder, make a ZIP file of it."));
      });
    const body = new FormData();
    if (name.value.trim()) body.set("name", name.value.trim());
    if (description.value.trim()) body.set("description", description.value.trim());
    body.set("file", file);
    const skill = await (await request("POST", "api/skills", body)).json();
    toast(t("Added {name}.", { name: skill.name }));
  };
  openDialog(
    { title: t("Upload a skill"), verb: t("Upload"), submit },
    h("p", { class: "row muted" }, icon("file"), `${file.name} · ${size(file.size)}`),
    field(t("Name"), name, t("Leave these empty to use what its SKILL.md says.")),
    field(t("Description"), description),
  );
}

/** @param {Skill} skill */
function openEditor(skill) {
  const name = h("input", { required: true, value: skill.name });
  const description = h("textarea", { rows: 4 }, skill.description);
  const submit = () => request("PUT", skillPath(skill.id), { name: name.value.trim(), description: description.value });
  const title = t("Edit {name}", { name: skill.name });
  openDialog({ title, verb: t("Save"), submit }, field(t("Name"), name), field(t("Description"), description));
}

function dropZone() {
  const picker = h("input", { type: "file", hidden: true });
  const choose = button(t("Choose a file"), () => picker.click());
  const zone = h("div", { class: "drop" }, icon("upload"), t("Drop a skill's ZIP file here"), choose, picker);
  picker.onchange = () => {
    if (picker.files?.[0]) openUpload(picker.files[0]);
    picker.value = "";
  };
  zone.ondragover =
    zone.ondragleave =
    zone.ondrop =
      (event) => {
        event.preventDefault();
        zone.classList.toggle("over", event.type === "dragover");
        const files = event.type === "drop" ? [...(event.dataTransfer?.files ?? [])] : [];
        if (files.length > 1) toast(t("Drop one file at a time."), "bad");
        else if (files.length) openUpload(files[0]);
      };
  return zone;
}

/** @param {Skill} skill */
function actionsFor(skill) {
  const { name } = skill;
  const consequence = t("{name} is removed from the registry.", { name });
  const remove = () => confirmThen(t("Delete"), consequence, () => request("DELETE", skillPath(skill.id)));
  return [
    iconButton("edit", t("Edit {name}", { name }), () => openEditor(skill)),
    iconButton("trash", t("Delete {name}", { name }), remove),
  ];
}

/** @param {Skill[]} skills */
function skillTable(skills) {
  return table(skills, [
    [t("Name"), (skill) => h("strong", {}, skill.name), "name"],
    [t("Description"), (skill) => h("span", { class: "muted", title: skill.description }, skill.description), "wide"],
    [t("Modified"), (skill) => moment(skill.updated_at), "minor"],
    ["", actionsFor, "actions"],
  ]);
}

/** @param {Visit} visit */
export function skillsPage({ signal }) {
  const pager = new Pager(20);
  const load = async () => {
    const search = pager.search.value.trim();
    return { search, ...(await listSkills({ search, page: pager.page, per_page: pager.size })) };
  };
  const none = () => empty("skills", t("No skills yet"), t("A skill is a folder of instructions, with a SKILL.md."));
  const list = live(signal, load, ({ data, total, search }) =>
    total ? [skillTable(data), pager.footer(total)] : search ? noMatch() : none(),
  );
  return [pageHeader(t("Skills")), dropZone(), card(null, null, pager.toolbar, list)];
}
