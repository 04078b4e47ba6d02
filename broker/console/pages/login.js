/** Asks for the API key. */
import { h } from "../core/dom.js";
import { Failure, reasonOf } from "../core/failure.js";
import { signIn } from "../core/key.js";
import { checkKey } from "../core/rpc.js";
import { t } from "../core/text.js";
import { choice, field, form, submitButton } from "../widgets/controls.js";
import { brand, preferenceButtons } from "./frame.js";

export function loginPage() {
  const key = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const remember = h("input", { type: "checkbox" });
  const submit = async () => {
    await checkKey(key.value.trim()).catch((error) => {
      throw reasonOf(error) === "unauthorized" ? new Failure(t("That is not this broker's API key.")) : error;
    });
    signIn(key.value.trim(), remember.checked);
  };
  document.title = `${t("Sign in")} · Shoal`;
  const content = form(
    submit,
    h("h1", {}, t("Sign in")),
    field(t("API key"), key, t("SHOAL_API_KEY, or the file api-key in the broker's data directory.")),
    choice(t("Remember on this browser"), remember),
    submitButton(t("Sign in")),
  );
  const tools = h("div", { class: "row" }, preferenceButtons());
  return h("main", { class: "login" }, brand(), h("div", { class: "card" }, content), tools);
}
