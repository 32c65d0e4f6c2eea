"""The words for each kind of reason. Those that need a decision are functions in `sentences`.

A field is one of the reason's, or `{name}` for its artifact and `{chip}` for its GPU. After the
colon stands one of `sentences.STYLES`.
"""

# What stands against a stack, or may go wrong with it.
_FIT = {
    "platform.other": "{name} is not built for {found:platform}.",
    "glibc.old": "Its wheel needs glibc {needed}, and this machine has {found}.",
    "macos.old": "On the GPU it needs macOS {needed}, and this Mac has {found}.",
    "python.unavailable": (
        "It has wheels for Python {artifact.python:span}, which conda-forge lacks here."
    ),
    "python.other": "It has wheels for Python {artifact.python:span}, not for {needed:bare}.",
    "python.pin": "{found.place} has {found.written}, but {because:clauses}.",
    "packages.pin": "{found.place} has {found.written}, but {because:clauses}.",
    "packages.cuda": "The project was written for CUDA {needed:bare}, which also fits.",
    "fault.known": "{found.summary}",
    "jit.fault": "{found.summary}",
    "driver.ptx": (
        "Its kernels for the {gpu.name} are PTX {needed}, which needs driver {driver} or later. "
        "{host:driver} reads PTX up to {found}."
    ),
    "branch.profile": (
        "The {gpu.name} is a virtual GPU whose profile has no CUDA. It needs a profile of the Q or "
        "C series."
    ),
    "branch.profile-8q": (
        "The {gpu.name} is a virtual GPU whose profile has no CUDA. It needs the 8Q profile."
    ),
    "branch.wsl": "{chip}, which WSL2 does not support.",
    "branch.late": "{chip}, which drivers dropped after branch {needed}.",
    "branch.early": "{chip}, which needs driver {driver} or later. {host:driver} is older.",
    "kernels.vendor": (
        "{name} is a {artifact:runtime} build, for another vendor's GPUs than the {gpu.name}."
    ),
    "kernels.arch": (
        "The {gpu.name} is {gpu:arch}. {name} has kernels for {artifact.archs:,list} only."
    ),
    "kernels.wsl": "The {gpu.name} is {gpu:arch}, which this ROCm does not reach in WSL2.",
    "kernels.unasked": (
        "{name} has no kernels for it. It could pass for another GPU, which is only tried with "
        "--require-gpu."
    ),
    "kernels.spare": "It is made to drive a screen, and is only used with --require-gpu.",
    "kernels.integrated": "It is the integrated one, and would slow the others down.",
    "kernels.renumbered": (
        "{chip}, whose JetPack supports CUDA {needed} and later, not {found:minor}."
    ),
    "kernels.jetson": "{chip}, a Jetson, which needs a build made for it, such as JetPack's.",
    "kernels.cuda-late": (
        "{chip}, which CUDA dropped after {needed}. {name} is built on CUDA {artifact.cuda:minor}."
    ),
    "kernels.cuda-early": (
        "{chip}, which needs CUDA {needed:short} or later. {name} is built on CUDA "
        "{artifact.cuda:minor}."
    ),
    "kernels.lacking": "{chip}. {name} has kernels for {found:capabilities} only.",
    "kernels.compiler": (
        "{chip}. {name} compiles its kernels with CUDA {artifact.cuda:minor}, which does not know "
        "it."
    ),
    "libraries.lacking": (
        "{chip}. {name} needs {found.name} {found.version:minor}, which has no kernels for it."
    ),
    "compiled.needs-gpu": "{found.name} needs an NVIDIA GPU, and this is a plan for the CPU.",
    "compiled.vendor": "envfit has {found.name} only for NVIDIA's GPUs, as its kernels are CUDA's.",
    "compiled.platform": "{found:package} cannot be had for {needed:platform}.",
    "compiled.gpu": "{chip}. {found:package} serves {needed:capabilities} only.",
    "compiled.ptx": "{found:package} has no native kernels for this GPU. {because:text}",
    "compiled.glibc": (
        "The wheel of {found:package} needs glibc {needed}, and this machine has "
        "{host.machine.glibc}."
    ),
    "compiled.python": "{found:package} needs Python {needed:span}.",
    "compiled.conflict": "Here {found.name} must be {needed.works}: {needed.summary}.",
    "compiled.against": "{needed:form}.",
    "sharing.conflict": (
        "{because[0].artifact:label} needs {because[0]}, and {because[1].artifact:label} needs "
        "{because[1]}."
    ),
    "sharing.no-python": "They have no Python in common.",
    "machine.unknown-gpu": "envfit does not know the compute capability of the {gpu.name}.",
    "machine.no-driver": "{host:subject} has no NVIDIA driver.",
    "machine.broken-driver": "{host:subject} has a driver that does not work.",
    "machine.withheld": "This process was given no GPU.",
    "machine.note": "{found}",
    "caveat.ceiling": (
        "{host:driver} stops at CUDA {host.ceiling}. CUDA {artifact.cuda:minor} runs on it by "
        "minor-version compatibility, which --strict-driver forbids."
    ),
    "caveat.far-jit": (
        "{name} reaches the {gpu.name} only by compiling an earlier generation's PTX. The first "
        "run can take many minutes, and may fail."
    ),
    "caveat.compiler": (
        "The compilers of CUDA {artifact.cuda:minor} do not know the {gpu.name}. Prebuilt kernels "
        "run; those compiled at run time, and your own extensions, may not."
    ),
    "caveat.stand-in": (
        "{name} has no kernels for the {gpu.name}, so HSA_OVERRIDE_GFX_VERSION makes it pass for a "
        "{found}. Users report that this works; AMD does not support it."
    ),
    "caveat.unhidden": (
        "On Windows envfit cannot tell which number the {gpu.name} gets. If a program picks it, "
        "set HIP_VISIBLE_DEVICES to the number that 'envfit verify' gives the other GPU."
    ),
    # The caveats, once they have come true.
    "driver.ceiling": (
        "{host:driver} stops at CUDA {host.ceiling:minor}, and cannot compile the PTX of a later "
        "toolkit."
    ),
    "jit.far": "{chip}. {name} reaches it only through an earlier generation's PTX.",
    "kernels.unknown-to-compiler": (
        "{chip}, which the compiler of CUDA {artifact.cuda:minor} does not know."
    ),
    "libraries.newest": (
        "The newest {found.name} that {name} accepts has dropped the {gpu.name}, which needs "
        "{found.cap}."
    ),
}

# What stands against another tool's pins, or leaves them in doubt. `found` is a pinned package.
_PINNED = {
    "pinned.platform": "It has no packages for {needed:platform}.",
    "pinned.nothing": "It names no GPU package that envfit knows, for {needed:platform}.",
    "pinned.loose": "{found.name} is not pinned ({found.place}), so each install may differ.",
    "pinned.twice": "{found} and {needed} install the same files, and either may win.",
    "pinned.unknown": "envfit does not know this build of {found} ({found.place}).",
    "pinned.which": "{found.place} does not settle which build of {found} is taken.",
    "pinned.foreign": "{found} comes from {found.sources[0]}, whose builds envfit does not know.",
    "pinned.no-wheel": "{found} ({found.place}) has no wheel for {needed:platform}.",
    "pinned.no-python": "{found} ({found.place}) has no wheel for Python {needed:span}.",
    "pinned.glibc": (
        "The wheel of {found} needs glibc {needed}, and this machine has {host.machine.glibc}."
    ),
    "pinned.cpu": (
        "On {host.machine.platform:platform} it installs the CPU build of {name}, which leaves the "
        "{hardware} idle."
    ),
    "pinned.unsupplied": (
        "{name} needs {needed}, which is not pinned with it. It runs only on a machine that has it."
    ),
    "pinned.library": "{name} needs {needed}, and {found.place} has {found}.",
    "pinned.variant": "{found} is built for {needed}, and {name} is the build {artifact.variant}.",
    "pinned.label": "{found} is built for another PyTorch or CUDA than {artifact:label}.",
    "pinned.by-python": "It depends on Python. With {needed:span} it does not fit. {because:text}",
    "pinned.image": "envfit does not know what the image {found.name} holds.",
    "pinned.image-driver": (
        "The image {found.name} starts only with a driver of CUDA {found.demands:minor}, which is "
        "{driver} or later. {host:driver} stops at CUDA {host.ceiling:minor}."
    ),
    "pinned.image-exempt": (
        "The image {found.name} is for CUDA {found.demands:minor}, and {host:driver} stops at CUDA "
        "{host.ceiling:minor}. On this data-centre GPU, NVIDIA's forward compatibility may run it."
    ),
    "pinned.compiles": "{found} is compiled as it is installed, which takes a toolchain.",
    "pinned.remedy": "{name} may need more than its packages: {found.summary}",
    "pinned.assumed": "No driver is listed, so this assumes {driver} or later.",
    "pinned.stand-in": (
        "{name} has no kernels for this {hardware}. It is reported to run there with "
        "HSA_OVERRIDE_GFX_VERSION={needed}, which a lock does not set."
    ),
}

# Parts of a sentence.
_CLAUSES = {
    "needs.cuda": "CUDA {needed}",
    "needs.cudnn": "cuDNN {needed}",
    "needs.python": "Python {needed:span}",
    "needs.package": "{needed}",
    "limit.needs": "it needs {found}",
    "limit.remedy": "it needs {found}. {because[0].found.summary:clause}",
    "limit.conflict": "{found:conflict}",
    "limit.compiled": "{because[0]}",
    "limit.learnt": "the other packages need {found}",
    "limit.follows": "{name} goes with {found}{needed}",
    "limit.code": "the code needs {found}",
    "limit.release": "this is {name}",
    "limit.other-pins": "the other pins need Python {found}",
    "limit.pythons": "it has wheels for Python {artifact.python:span}",
    "limit.wheels": "Python {found[1]} has wheels only of {found[0]}{needed}",
    "limit.companion": "it goes with {found}{needed}",
    "limit.no-companion": "no release of {found} goes with it",
    "left-out.marker": "it is for another platform or Python",
    "left-out.label": "PyPI has no labelled builds, so its plain {found.name} is taken",
    "left-out.no-wheels": "it has no wheels for {needed}",
    "left-out.page": "its wheels are not for {artifact.name} {artifact.version}+{artifact.variant}",
    "left-out.optional": "it is optional; --extra or --group adds it",
    "left-out.replaced": "--with replaces it",
    "left-out.stack": "the plan chooses the GPU stack",
    "left-out.host": "it is not on PyPI",
}

# Why there is no plan.
_REFUSALS = {
    "request.no-such-gpu": "There is no GPU {needed} to hide: {host.machine.name} has {found}.",
    "request.all-hidden": "--hide-gpu leaves no GPU.",
    "request.no-framework": "That names no framework, and imports none.",
    "request.project-has-none": "The project {found.path} names no framework, and imports none.",
    "refusal.require-gpu": (
        "No GPU that a framework can use was found, and --require-gpu asks for one."
    ),
    "refusal.ambiguous": "Which {gpu.name} is it? No one stack suits them all.",
    "refusal.as-asked": "{needed:asked} cannot be installed as asked.",
    "refusal.driver": (
        "{needed:asked} cannot run on this {hardware} with driver {host.machine.driver}."
    ),
    "refusal.gpu": "{needed:asked} cannot run on this {hardware}.",
    "refusal.compiled": "{found:package} cannot run on this {hardware}.",
    "refusal.compiled-as-asked": "{found:package} cannot be installed as asked.",
    "refusal.stack": "It does not fit this machine.",
    "refusal.unknown-release": "envfit knows no {needed:asked}.",
    "refusal.needs-gpu": "{needed:asked} needs a GPU; it has no CPU build.",
    "refusal.no-cpu-build": "{needed:asked} has no CPU build for {found:platform}.",
    "refusal.no-gpu-build": "{needed:asked} has no GPU build for {found:platform}.",
    "refusal.no-vendor-build": (
        "envfit knows no build of {needed:asked} for this {hardware} on "
        "{host.machine.platform:platform}."
    ),
    "refusal.together": "{needed:asked,and} cannot share an environment on this machine.",
    "known.releases": "Its data runs from {found[0]} to {found[1]}.",
    "known.nothing": "It has no rows.",
    "known.variants": "It has {found:,list}.",
    "known.frameworks": "It knows one of {found:title,and}.",
    "known.unserved": "{found.summary}",
    "known.no-release": "envfit knows no build of {name} for it. {because:text}",
    "known.container": "The vendor's container {found.image} has it, with kernels for this GPU.",
    "known.last-container": (
        "No container has it for this GPU either: the last, {found.image}, is from before it."
    ),
    "known.platforms": "It has one for: {found:platform,list}.",
    "project.pin": "{found.place} asks for {found.written}.",
    "project.api": "The code needs {needed:api} for {found:use}. {needed.advice}",
    "hint.cpu": "For the CPU build, use --cpu.",
    "hint.frameworks": "Add --framework, with one of: {found:,list}.",
    "hint.capability": (
        "'nvidia-smi --query-gpu=compute_cap --format=csv' prints it; give it to --gpu."
    ),
    "hint.driver": "If the driver was just updated, reboot. Otherwise install it again.",
    "hint.chips": (
        "The name can mean {found:generation,or}. Run 'envfit detect' on that machine to tell."
    ),
    "hint.add-release": (
        "'envfit matrix add {needed.name}==VERSION' measures a release and adds it."
    ),
    "passed.build": "{artifact:label}:",
    "passed.build-on": "On {machines:names}: {artifact:label}:",
    "passed.conflict": "It needs {because[0]}, and {because[1].artifact:name} needs {because[1]}.",
    "passed.compiles": "Beside it, {found:,and} would have to be compiled.",
    "passed.second": "It fits, but another build suits this machine better.",
    "passed.repackaged": (
        "It fits only as {artifact.packager}'s build, and its makers' comes first."
    ),
    "passed.makeshift": "It has no kernels for this GPU, which would have to pass for another.",
    "passed.unofficial": "It fits only as a build outside its maker's release matrix.",
    "passed.faulty": "It has a known fault here.",
    "passed.far-jit": "It would reach this GPU only by JIT from an earlier generation.",
    "fleet.holder": "{because:text}",
    "fleet.last-resort": "{found:stack} fits there only as a last resort.",
    "fleet.apart": (
        "{found:stack} fits there, but not with the Python and the GPUs that it must have."
    ),
}

# What leads up to the plan of an alternative.
_ADVICE = {
    "advice.same": "Build a new environment:",
    "advice.python": "With another Python:",
    "advice.build": "With another build:",
    "advice.packages": "Without the pins that clash:",
    "advice.lax-driver": "Without --strict-driver:",
    "advice.some-gpus": "Without --all-gpus:",
    "advice.all-gpus": "For every GPU:",
    "advice.gpu": "On the GPU:",
    "advice.jit": "Try JIT, although it is reported to fail:",
    "advice.one-on-cpu": "With {found:title} on the CPU:",
    "advice.same-api": "Keeps {found.name}:",
    "advice.same-api-wsl": "Keeps {found.name}, in WSL2:",
    "advice.leaving": "{found.leaving}",
    "advice.chip": "If it is {found:generation,or}:",
    "advice.without": "Without {found:,and}:",
    "advice.earlier-api": "With an earlier {found.name}, whose functions differ:",
    "advice.wheels": "With nothing to compile:",
    "advice.toolchain": "With a toolchain that envfit supplies:",
    "advice.third-party": "With wheels from {found.name}, who are not their makers:",
    "advice.wsl": "In WSL2:",
    "advice.cuda-compat": (
        "Keep the driver, and add NVIDIA's cuda-compat package for CUDA {needed} or later, if it "
        "lists this driver's branch. Then:"
    ),
}

# What a plan says of itself.
_NOTES = {
    "why.not-newer": "Not {name}. {because:text}",
    "why.last-build": (
        "envfit knows no later {artifact.name:title} for this {hardware}. {because:text}"
    ),
    "why.packager": "This is {artifact.packager}'s build of {name}.",
    "why.cap": "{found.cap}: later {found.name} has no kernels for this GPU.",
    "why.makers-wheel": "{name} is its makers' wheel. If they lack this file, it is compiled.",
    "why.toolchain": "The environment gets a compiler, for {found:,and}.",
    "warning.build": "{name} has no wheel for this stack, and is compiled{found:duration}.",
    "warning.no-toolchain": "To compile {found:,and}, the machine needs {needed:tools}.",
    "warning.compiled-jit": (
        "{name} has no native kernels for the {gpu.name}, so the driver compiles them at first use."
    ),
    "why.untried": "{name} was never tried, so what it needs resolves as of {found}.",
    "why.files": "Read {found:,list}.",
    "why.imports": "The project has no dependency file, so its imports stand in for one.",
    "why.api": "{needed:api}: the code uses {found:use}.",
    "why.day-asked": "Unpinned packages resolve as of {found}, as asked.",
    "why.day-chosen": (
        "Unpinned packages resolve as of {found}, shortly after this release; --as-of chooses "
        "another day."
    ),
    "why.day-pinned": (
        "What is unpinned is taken as of {found}: {needed.line.place} has {needed.line.written}. "
        "--as-of chooses another day."
    ),
    "why.day-changed": (
        "What is unpinned is taken as of {found}: git has the last change of {needed.line.place} "
        "on {needed.day}. --as-of chooses another day."
    ),
    "why.day-superseded": (
        "What is unpinned is taken as of {found}, until when {needed} was the newest. --as-of "
        "chooses another day."
    ),
    "why.day-followed": (
        "What is unpinned is taken as of {found}, since the project's packages keep step with "
        "{name}. --as-of chooses another day."
    ),
    "why.day-locked": "What is unpinned is taken as of {found}, as in the lock.",
    "why.line": "{found.place} has {found.written}.",
    "why.imported": "Added for the code's imports: {found:imported,list}.",
    "warning.patch": "{found.package} needs an edit, as {found.summary}. {found.patch}",
    "why.waiting": "Not {needed:release,and}, so that all share a release and a Python.",
    "why.driver": "It needs driver {driver} or later.",
    "warning.no-gpu": "No GPU was found, so this is the plain CPU build.",
    "warning.no-card": "{name} is a {artifact:runtime} build, as asked, and no GPU was found.",
    "warning.other-vendor": (
        "An environment serves one vendor's GPUs. This one is for the {host.cards[0].gpu.name}, "
        "and leaves GPU {found}, the {gpu.name}, idle."
    ),
    "warning.cpu-kernels": (
        "{name} has no kernels for this {hardware}: its own part runs on the CPU."
    ),
    "idle.unknown": (
        "envfit does not know the {gpu.name}, and leaves it idle. If you know its target, name "
        "that, as in --gpu gfx1100."
    ),
    "idle.gpu": "{artifact.name:title} leaves the {hardware} idle. {because:text}",
    "warning.invisible": (
        "{host:visible} hides these GPUs now; the plan is for when it shows them."
    ),
    "warning.hidden": "GPU {found}, the {gpu.name}, is hidden. {because:text}",
    "warning.new-capability": (
        "Capability {capability} is not in envfit's data, so only the rules judge it."
    ),
    "warning.new-driver": (
        "Driver {driver} is newer than envfit's data, so only the rules judge it."
    ),
    "warning.fault": "{name} has a known fault here. {found.summary}",
    "warning.two-cudnns": (
        "These frameworks bring cuDNN {found:,and}. In one process, the first to load serves both; "
        "import the one with the newer cuDNN first."
    ),
    "warning.note": "{artifact.note}",
    "warning.unofficial": "This build of {name} is outside its maker's release matrix.",
    "warning.unchecked": (
        "This build of {name} is taken from documents; it was not checked against "
        "{artifact.index:index}."
    ),
    "warning.failed-trial": (
        "{name} failed a trial install on {artifact.trial_date}. {artifact.trial_note}"
    ),
    "warning.package": "{found.name}: {found.note}",
    "warning.variant": (
        "envfit could not check that {found} has a {artifact.variant} build. If it has none, "
        "PyPI's is installed, and its kernels may not load."
    ),
    "warning.api-gone": (
        "These lines need {needed:api}, and will fail: {found:lines}. {needed.advice}"
    ),
    "warning.api-unheld": (
        "{found:use} needs {needed:api}, which this plan cannot keep to. {needed.advice}"
    ),
    "warning.imported": (
        "Some files import {found:title}, which is left out. --framework {found} adds it."
    ),
    "warning.on-cpu": (
        "{found:title} stays on the CPU, as in the project. --framework {found} changes that."
    ),
    "warning.unpinned": (
        "No file says which {found:title} the project was written for. If its README does, add "
        "--framework {found}==VERSION."
    ),
    "warning.era": "The project pins {found.name}, and this is {name}. {found.leaving}",
    "warning.before-release": (
        "{found:stack} came out after {needed}, so what it needs is not held to that day either."
    ),
    "warning.split": (
        "The machines are split, as no release within a year suits them all. Rather than hold the "
        "rest back, {because:holders} will have {found[0]:release,and} on Python {found[1]}, not "
        "{needed[0]:release,and} on Python {needed[1]}."
    ),
}

TEMPLATES = _FIT | _PINNED | _CLAUSES | _REFUSALS | _ADVICE | _NOTES
