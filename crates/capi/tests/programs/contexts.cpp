// Debug contexts and printing through llmdump.hpp.

#include <llmdump/mtk/dump.h>

#include <thread>

#include "check.h"

namespace {

using llmdump::Info;
using llmdump::Kind;
using llmdump::NameAndId;
using llmdump::Scope;
using llmdump::Site;

void scopes() {
    CHECK_OK(llmdump_streamer_open_file("contexts.json", LLMDUMP_STREAM_JSON));
    NameAndId queued;
    {
        Scope model("model");
        const Scope layer("a_name_in_a_temporary_" + std::to_string(7), "graph");  // the line of the layer
        DUMP(INPUTS).fromValue("through_mtk", 1);
        CHECK_OK(model.set("mixed", {1, -2.5, "three", false, UINT64_MAX, std::vector<float>{0.5F}}));
        CHECK_OK(model.set("nested", llmdump::map({{"shape", {1, 576}},
                                                   {"more", llmdump::map({{"k", std::string("v")}})}})));

        const Info aside({model, std::string("aside"), llmdump::Location{"forward", "model.py", 12}});
        LLMDUMP(Site(Kind::Inputs).under(aside), "explicit", 2);
        LLMDUMP(Kind::Inputs, "still_scoped", 3);
        queued = NameAndId(layer, "queued");
        CHECK(queued.id() == layer.id());
        std::thread([] { DUMP(INPUTS).fromValue("other_thread", 4); }).join();
    }
    std::thread([queued] {
        LLMDUMP(Site(Kind::Inputs).under(queued), "by_handle", 5);
        const Scope worker({queued, "worker"});
        DUMP(INPUTS).fromValue("in_worker", 6);
    }).join();
}

void paths() {
    const Info root("root");
    const Info unnamed({root, ""});
    CHECK(llmdump::Context(unnamed, "leaf").path() == "root/leaf" && unnamed.path() == "root");
    const NameAndId made("c", 7, "a/b");
    CHECK(NameAndId(made, "d").path() == "a/b/c/d" && NameAndId(made, "d").id() == 7);
    CHECK(llmdump::Context(root, std::string(500, 'x')).path().empty() && last_error_has("500 bytes"));
}

void printing() {
    const std::vector<int> many(1000, 7);
    CHECK(llmdump::to_string(2.0) == "2." && llmdump::to_string(true) == "True");
    CHECK(llmdump::to_string("a \"b\"") == "\"a \\\"b\\\"\"");
    CHECK(llmdump::to_string(many, 1) == "(len=1000)[7, ..., 7]");
    CHECK(llmdump::to_string(many, 0, LLMDUMP_PRINT_UNELIDED).size() > 3000);
    CHECK(llmdump::to_string(llmdump::Tensor(many, {7})).empty() && last_error_has("shape"));
}

}  // namespace

RUN_SCENARIOS(SCENARIO(scopes), SCENARIO(paths), SCENARIO(printing))
